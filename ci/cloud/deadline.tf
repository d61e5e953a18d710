# AWS itself ends the machine at the deadline, whatever has become of its boot script, its kernel or its user.

resource "aws_scheduler_schedule_group" "deadline" {
  name = aws_s3_bucket.job.id
}

resource "aws_iam_role" "deadline" {
  name = "${aws_s3_bucket.job.id}-deadline"
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { Service = "scheduler.amazonaws.com" }
      Condition = { StringEquals = { "aws:SourceArn" = aws_scheduler_schedule_group.deadline.arn } }
    }]
  })
}

resource "aws_iam_role_policy" "deadline" {
  role = aws_iam_role.deadline.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "ec2:TerminateInstances"
      Resource  = "arn:aws:ec2:*:*:instance/*"
      Condition = { StringEquals = { "aws:ResourceTag/Name" = aws_s3_bucket.job.id } }
    }]
  })
}

# The deadline needs the machine's id. With this, someone who may not set one finds out before there is a machine.
resource "aws_scheduler_schedule" "rehearsal" {
  name                = "rehearsal"
  group_name          = aws_scheduler_schedule_group.deadline.name
  schedule_expression = "rate(1 day)"
  state               = "DISABLED"

  flexible_time_window {
    mode = "OFF"
  }

  target {
    arn      = "arn:aws:scheduler:::aws-sdk:ec2:terminateInstances"
    role_arn = aws_iam_role.deadline.arn
    input    = jsonencode({ InstanceIds = ["i-00000000000000000"] })
  }
}

resource "aws_scheduler_schedule" "deadline" {
  name                = "deadline"
  group_name          = aws_scheduler_schedule_group.deadline.name
  schedule_expression = "at(${trimsuffix(timeadd(timestamp(), "${var.minutes + 15}m"), "Z")})"

  flexible_time_window {
    mode = "OFF"
  }

  target {
    arn      = "arn:aws:scheduler:::aws-sdk:ec2:terminateInstances"
    role_arn = aws_iam_role.deadline.arn
    input    = jsonencode({ InstanceIds = [aws_instance.job.id] })
  }

  # Only a new machine gets a new deadline.
  lifecycle {
    ignore_changes       = [schedule_expression]
    replace_triggered_by = [aws_instance.job.id]
  }
}

output "deadline" {
  description = "When AWS ends the machine if it still runs, in UTC."
  value       = trim(aws_scheduler_schedule.deadline.schedule_expression, "at()")
}
