"""`fit`, `validate`, `test` and `predict` on LightningCLI. The `nlc` command and the cells of a study both run them."""
