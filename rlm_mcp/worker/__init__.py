"""All that runs inside the sandbox. It holds the data and runs the model's code, and is trusted with no more."""
