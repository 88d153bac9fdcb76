"""The kinds of penalty block, with their values, proximal steps and derivatives.

`data.py` describes a penalty, and `kinds.py` passes each block to the module for its kind.
"""
