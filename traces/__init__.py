"""What a launch executes: launch files, the emulator, trace files and importers."""
