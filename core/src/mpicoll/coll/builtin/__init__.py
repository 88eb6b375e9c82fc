"""The components that come with the core. They register as any plugin does."""
