names = None
