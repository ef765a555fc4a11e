"""For each measure, the smallest difference that counts. Every claim in that measure uses it.

A difference is better or worse if its whole interval lies beyond the margin, equal if it lies
within, and otherwise inconclusive. Words such as "slightly" and "dramatically" change nothing.
"""

POINTS = 0.05  # Accuracy, ROC-AUC or correlation, out of 100: their means, spreads and tails.
SHARE = 0.05  # A share of runs or of cells, out of 1.
PERCENT = 5.0  # A relative gain, for what has no fixed scale: counting's reward, and trials.
