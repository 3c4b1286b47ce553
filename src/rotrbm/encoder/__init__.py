"""The layers of ``InvariantEncoder``. docs/encoder.md has the plan of the whole.

Forward passes are pure functions of arrays, NumPy's or torch's, so that they run on threads, on a device
and under ``torch.export`` alike. Fitting is done with NumPy, on a bounded sample.
"""
