"""Running agents on tasks: arms, their two drivers, and the schedule."""
