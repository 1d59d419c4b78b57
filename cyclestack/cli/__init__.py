"""The command line. Nothing below it prints."""
