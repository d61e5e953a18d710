# The imports are the whole trigger.
