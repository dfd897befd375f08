"""The syntaxes of feature lists. Each gives entries that know their lines, and leaves their meaning to others."""
