"""Many runs from one file: the grid, its controls, and the rounds that cells share."""
