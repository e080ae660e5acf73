"""Works out a pair file's `Space` by running its reference half again with changed constants."""
