OWNER = "them"
