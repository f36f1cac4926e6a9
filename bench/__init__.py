"""Speed and memory targets, measured beside the alternatives."""
