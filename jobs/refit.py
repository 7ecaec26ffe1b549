"""spark-submit jobs/refit.py CONFIG [OPTIONS], with the options and exit codes of `stereostore refit`."""

import sys

from stereostore.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "refit")
    main()
