"""Object stores: S3, HTTP, the Hugging Face Hub and whatever else fsspec reaches."""
