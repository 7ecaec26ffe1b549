"""spark-submit jobs/nightly.py CONFIG [OPTIONS], with the options and exit codes of `stereostore run`."""

import sys

from stereostore.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "run")
    main()
