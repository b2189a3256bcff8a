"""Classification metrics and calibration. Imports no torch."""
