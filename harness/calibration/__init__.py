"""Score calibration, scanner profiles and parameter tuning."""
