"""NOD (Morawski et al., BMVC 2021): an enhancement module before the detector, and two augmentations."""
