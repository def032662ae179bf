"""The run loop, environments and learners behind `ez train`. Internal."""
