"""The read-only web pages. They use no script and load nothing from anywhere else."""
