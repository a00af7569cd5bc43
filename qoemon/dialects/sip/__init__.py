"""SIP: who calls whom, how the call goes, and where its media is to flow."""
