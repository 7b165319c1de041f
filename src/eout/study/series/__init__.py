"""Tables with one row for each series and period: their history, backtest and forecast."""
