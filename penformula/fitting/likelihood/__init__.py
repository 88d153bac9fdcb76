"""Maximum likelihood for a given structure, with its covariance and its tests."""
