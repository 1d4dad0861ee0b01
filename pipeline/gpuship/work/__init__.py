"""What the stages work with: programs, the job budget, packs on disk, and Docker. The installer imports none of it."""
