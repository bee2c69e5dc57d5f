"""Terminal tables, HTML reports and figures."""
