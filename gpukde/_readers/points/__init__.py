"""The density and its integral at scattered points."""
