"""Speed, memory and calibration, measured outside the tests."""
