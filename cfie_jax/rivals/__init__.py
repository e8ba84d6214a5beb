"""The rivals of CoCo that train or steer a network of their own: GYC and CounterfactualGAN."""
