"""`nlc review`: the review page over HTTP, with the decisions kept in the run folder."""
