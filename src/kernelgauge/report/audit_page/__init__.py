"""What the page of an audit shows. Its templates and scripts are in `page/audit`."""
