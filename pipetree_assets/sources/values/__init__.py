"""Text becomes numbers, dates and times, exactly or not at all. Every kind of source uses this."""
