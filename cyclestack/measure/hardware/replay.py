"""The program that Nsight Compute profiles. Arguments: DEVICE, then pairs of CUBIN and LAUNCH_FILE."""

import sys
from pathlib import Path

from cyclestack.errors import InputError
from cyclestack.isa.files import read_bytes
from cyclestack.measure.hardware.driver import Device
from cyclestack.measure.hardware.jobs import LoadedJob, prepare_job


def main(index: str, *files: str) -> None:
    device = Device(int(index))
    for cubin, launch_file in zip(map(Path, files[::2]), map(Path, files[1::2]), strict=True):
        job = prepare_job(read_bytes(cubin), cubin, launch_file)
        with device.context():
            loaded = LoadedJob(device, job)
            loaded.fill_buffers()
            for launch in range(len(job.launches)):
                loaded.start(launch)
            device.synchronize()


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except InputError as error:
        sys.exit(f"ERROR: {error}")
