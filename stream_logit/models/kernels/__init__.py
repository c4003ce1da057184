"""The compiled arithmetic. Python validates and allocates; these functions only loop."""
