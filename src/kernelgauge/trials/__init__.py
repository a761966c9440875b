"""Which trials a solution meets, and how one is judged. `check` and `audit` both go by this."""
