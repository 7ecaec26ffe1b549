"""The experiments that tell a team which features and which solver suit its data."""
