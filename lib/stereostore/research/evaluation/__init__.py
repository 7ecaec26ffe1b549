"""The experiments that tell a team which features and which model suit its data."""
