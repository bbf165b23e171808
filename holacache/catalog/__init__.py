"""What holacache ships knowing about what models cost. No Django in here."""
