"""Which rows may see which labels: the one order of the rows, the hold-out, and the sample.

Every row has a place in one order. The latest are held out, and a row's target statistics see only earlier periods.
`choosing.py` has the rules that pick the order, and `split.py` applies them, alike on the driver and the executors.
"""
