"""The methods that the two papers compare with, later ones and a control. docs/baselines.md lists them."""
