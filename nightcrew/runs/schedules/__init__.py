"""The windows of all schedules, and the day's and the month's budgets that runs share."""
