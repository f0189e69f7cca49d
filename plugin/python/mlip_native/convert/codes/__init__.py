"""The outputs of DFT codes.

ASE and dpdata do the reading wherever they get it right. Each module says what they would miss in its code.
"""
