"""Every public call beside its usual peer."""
