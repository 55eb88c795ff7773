"""What the appliance relies on in any image, built or imported: `ale doctor --image`."""
