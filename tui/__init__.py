"""The dashboard. It uses only `appliance.api`."""
