//! REST, the dashboard and the commands that ask the scheduler.
