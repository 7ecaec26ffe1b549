"""The commands, and the steps of a night. Each command is also a function of the `stereostore` package."""
