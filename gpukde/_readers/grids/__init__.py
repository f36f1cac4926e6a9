"""The density on a grid."""
