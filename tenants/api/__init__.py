"""What all routes share: keys and roles, input checks, problem documents, pagination and the schema."""
