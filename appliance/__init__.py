"""The host controller of ale-appliance."""

__version__ = "0.1.0"
