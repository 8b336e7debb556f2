def test_instantiate_device_type_tests_generates_ours(run_python):
    result = run_python("""
        import unittest, torch, openreg
        from torch.testing._internal import common_device_type as generic
        from torch.testing._internal.common_utils import TestCase

        class TestSuite(TestCase):
            @generic.dtypes(torch.float32)
            def test_sum(self, device, dtype):
                x = torch.ones(3, device=device, dtype=dtype)
                self.assertEqual(x.sum().item(), 3)
                print("sum", x.device)

            @generic.deviceCountAtLeast(2)
            def test_pair(self, devices):
                print("pair", *devices)

        generic.instantiate_device_type_tests(TestSuite, globals())
        unittest.main()
        """)
    assert {"sum openreg:0", "pair openreg:0 openreg:1"} <= set(result.stdout.splitlines())
