class TestModule:
    def tests(self):
        return {"loud": str.isupper}
